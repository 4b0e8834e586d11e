"""What exists: operations, workloads, implementations, their source and its licence."""
