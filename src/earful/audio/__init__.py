"""Files, calibration, conditioning and test signals: everything that ends in pascals."""
