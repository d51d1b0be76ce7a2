"""Regular PNG, progressive JPEG and WebP files, decoded straight into arrays. Any in doubt are left to Pillow."""
