"""Figures. They need matplotlib, which is loaded only to draw one."""
