"""Noise as anomaly (García-Mendoza et al., 2022): representations, detectors and the study that compares them."""
