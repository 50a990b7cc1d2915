"""Loudness, tonality and roughness by ECMA-418-2, the Sottek Hearing Model. `docs/api.md` describes them."""

from earful.metrics.ecma.results import Hearing, Loudness, Roughness, Tonality, hear, loudness, roughness, tonality

__all__ = ["Hearing", "Loudness", "Roughness", "Tonality", "hear", "loudness", "roughness", "tonality"]
