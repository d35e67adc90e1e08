"""What only a page can show: bars, plots and maps."""
