"""Finding the pulmonary arteries and veins in a chest CT, or in masks that the user brings."""
