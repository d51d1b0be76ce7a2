"""Giving the user's code random numbers that follow from the sample's key, whichever generator it draws from.

Seeding the generators around each call would need a lock, and the training loop would still draw from them meanwhile.
So each generator is made to look at who is asking: a thread that is inside the user's code is served by a stand-in of
its own, and everything else by the generator itself, as before.
"""
