"""What the other folders run on: array types, kernel compilation, SIMD vectors, threads, files and stage timing."""
