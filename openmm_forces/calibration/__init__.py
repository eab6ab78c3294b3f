"""Measuring a force field's own chi preferences, and fitting the correction that removes them."""
