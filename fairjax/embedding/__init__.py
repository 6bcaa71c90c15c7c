"""Photographs are detected, aligned and embedded once, into a file that records how."""
