"""What other libraries need of stoker, and what stoker needs of them beyond their public hooks.

Every patch of another library and every behaviour that reads the call stack is in this table. Each docstring has the
full reason. Elsewhere the stack is read only to name a line in a warning, a stall or the doctor's profile.
`patching.py` and `call_stack.py` are the tools, and a loader is seen only through `loader_protocol.py`.
The files in tests/keras are run on each back end by keras/test_back_ends.py.

=========================  =====  ======================================================================================
File                       Sort   Reason, and the test against the real library (under tests/)
=========================  =====  ======================================================================================
generators/of_python.py    patch  All threads share one generator, so workers and the loop would mix their draws.
generators/of_numpy.py     patch  The same.
generators/of_torch.py     patch  The same.
generators/finding.py      patch  A method taken from a generator beforehand would miss the patches above.
                                  integrations/test_generators.py
torch_loader.py            stack  A loader around a dataset or loader would repeat its draws, or shard it twice.
                                  torch's `Subset` would let its held-out rows in as further rows.
                                  integrations/test_torch_loader.py, distributed/test_evaluating.py
call_site.py               stack  Nothing else pairs one rank's loader with its twins.
                                  integrations/test_call_site.py, distributed/test_ranks.py
lightning.py               stack  `set_epoch` says too little to resume by. integrations/test_lightning_resume.py
lightning.py               stack  `overfit_batches` would leave shuffling on. distributed/test_evaluating.py
lightning.py               patch  `sync_dist` rounds the ranks' counts of rows. distributed/test_evaluating.py
lightning.py               patch  `log` takes a list of images for a batch of 3. loading/detection/test_trainers.py
accelerate/setup.py        patch  `prepare` and `load_state` pass over a loader that is not torch's, and a scheduler
                                  that was sized by its length would be stepped once for each rank.
                                  distributed/test_evaluating.py, distributed/test_trainers.py
accelerate/loops.py        both   `gather` takes only batches of one size. distributed/test_evaluating.py
accelerate/state.py        patch  One precision and device would hold for the whole process. train/fitting/test_fit.py
keras/call.py              both   Keras tells its input and callbacks none of the arguments of `fit`.
                                  keras/feeding.py, keras/steering.py
keras/internals.py         patch  Keras has no public way to resume within an epoch, nor to give epochs other lengths.
                                  keras/resuming.py, keras/killing.py
keras/weights.py           patch  Only a private method pairs losses with their weights. keras/weighing.py
pillow/files.py            patch  Pillow has no hook for the images that it opens.
                                  integrations/pillow/test_files.py
pillow/hooks.py            patch  Some of Pillow's functions would make a lazy image real.
                                  integrations/pillow/test_methods.py
pillow/picture.py          both   A lazy image makes its pixels when Pillow reaches for them, and names the call.
                                  integrations/pillow/test_scope.py
pillow/operations.py       patch  Pillow has no hook for its inner loops. integrations/pillow/test_operations.py
torchvision/diverting.py   patch  A `Compose` and `to_tensor` have no hook for fusing. integrations/test_torchvision.py
torch_worker.py            patch  torch has no hook around a worker's fetching. torch/fetching/test_route.py
image_readers.py           stack  Only a profiler's hook shows a call of `cv2.imread`. torch/fetching/test_explaining.py
accelerate/rebuilding.py   both   `prepare` would replace the drop-in with torch's loader. torch/test_drop_in.py
startup/sitecustomize.py   patch  `stoker run` changes no line of the program. cli/test_run.py
deep_calls.py              stack  A dataset that is built in a loop is deeper than Python may recurse.
                                  dataset/nodes/test_chains.py
file_calls.py              both   Python's audit hooks cannot be removed again. integrations/test_file_calls.py
watching.py                patch  Keras's layers and TensorFlow's calls of Python have no hooks. doctor/test_on_keras.py
=========================  =====  ======================================================================================
"""
