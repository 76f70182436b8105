"""Components and their plugins: hooks, the registry, parameters, and specs such as `de(population=20)`."""
