"""The one way in: files and named columns become people, groups, pairs and features, with a record of each decision.

`tables` and `arrays` parse bytes. `columns` holds what they give, `roles` is the vocabulary of names, and `rows` is
where every verb finds its people and joins its table of groups. Nothing here imports JAX.
"""
