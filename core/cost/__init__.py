"""Next year's cost for each patient, with an interval, from claims or from a table of attributes."""
