"""Bringing one sample, alone and without labels, onto the scale of the instrument that measured some others."""
