"""Problems that come from data, and their graders. Benchmarks and dataset RL share them."""
