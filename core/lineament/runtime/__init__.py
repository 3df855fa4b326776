"""What the other folders run on: array types, kernel compilation, SIMD vectors, threads and stage timing."""
