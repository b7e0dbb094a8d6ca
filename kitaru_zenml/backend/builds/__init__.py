"""What goes into the image and the code archive of a remote job."""
