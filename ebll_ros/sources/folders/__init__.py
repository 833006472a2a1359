"""Folders of photos, and whole data sets such as OpenLORIS-Object."""
