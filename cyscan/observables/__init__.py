"""What follows from a metric: volumes, slopes, curvature, the Laplacian, and Hermitian Yang-Mills connections."""
