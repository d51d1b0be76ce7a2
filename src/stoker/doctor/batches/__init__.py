"""Do the batches suit the model?"""
