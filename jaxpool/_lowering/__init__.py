"""Turns the primitives into custom calls or plain XLA operations. Start at rule.py.

- rule.py and weighted_rule.py are the lowering rules, and custom_call.py emits the plain call.
- request.py, platforms.py and context.py describe what is being lowered, and for which platform.
- rewrites/ reduces shards, borders, 8-bit numbers and symbolic windows to simpler poolings.
- xla/ pools without custom calls.
- cpu/ and cuda/ hold the choices that are specific to one platform.

This folder may import `_core` and `_native`. It must not import `_primitives`, which passes in the
functions that bind a primitive as arguments.
"""
