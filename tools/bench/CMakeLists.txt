solder_add_subfolders()
