"""Why is loading slow?"""
