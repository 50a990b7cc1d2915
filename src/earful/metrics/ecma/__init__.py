"""The Sottek Hearing Model of ECMA-418-2 (2025). Sound passes through its files in this order:

    ear → correlation, with lag_sums → periodicity, with peaks → tonal (loudness and tonality)
    ear → envelopes → lines → roughness

`half_bins` serves both `lag_sums` and `peaks`.
`meter` drives both paths from one pass of the ear, and `values` condenses their frames.
"""
