"""Workbooks. Calamine reads the values; `survey` finds out what it does not report."""
