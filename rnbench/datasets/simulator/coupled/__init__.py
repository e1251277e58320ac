"""The preset "coupled": a car whose noise comes from its equations of motion, and not from a sum of transfer paths.

`structure` solves the equations, `vehicle` describes the car, and `campaign` measures builds of it.
"""
