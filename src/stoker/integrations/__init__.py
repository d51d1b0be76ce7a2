"""What Lightning, Accelerate, Transformers and Keras need, with every patch and every look at the call stack."""
