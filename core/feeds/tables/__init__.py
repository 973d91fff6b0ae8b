"""From the rows of any table of claims, members, visits or notes to events."""
