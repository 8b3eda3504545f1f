"""From a suite to finished trials and a verdict."""
