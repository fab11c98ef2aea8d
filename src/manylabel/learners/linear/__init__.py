"""Linear models, solved many problems at a time in SIMD lanes."""
