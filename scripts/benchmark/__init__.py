"""What scripts/bench runs: holdfast and its peers, measured side by side."""
