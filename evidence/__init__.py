"""What was measured: runs, cohorts, ranks and evidence levels."""
