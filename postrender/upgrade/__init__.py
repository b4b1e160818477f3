"""Reviews each object of an upgrade or a rollback.

The server gives an *answer* to a dry run. An *edit* of the manifest may get a better one. The last answer leads to an
*action*, or to a *problem* with its *fixes*.
"""
