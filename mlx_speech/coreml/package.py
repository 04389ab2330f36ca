def find_package(x):
    return None
