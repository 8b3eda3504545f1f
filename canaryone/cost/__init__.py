"""All arithmetic on tokens and dollars: bills, totals, budgets, and the scale that the gate compares on."""
