"""The simple baseline: a random forest on multiscale features, as in ilastik."""

import numpy as np
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

_TRAINING_VOXELS = 100_000


def forest_mask(image: np.ndarray, vessel: np.ndarray, annotated: np.ndarray, seed: int) -> np.ndarray:
    """Grey value, gradient and Hessian at blurs of 1 to 8 voxels, and the voxel's own grey value."""
    grey = np.squeeze(image).astype(np.float32)
    features = multiscale_basic_features(grey, sigma_min=1, sigma_max=8, workers=1)
    features = np.column_stack([grey.ravel(), features.reshape(grey.size, -1)])
    known = np.random.default_rng(seed).permutation(np.flatnonzero(annotated))[:_TRAINING_VOXELS]
    forest = RandomForestClassifier(40, min_samples_leaf=2, max_samples=0.5, random_state=seed)
    return forest.fit(features[known], vessel.ravel()[known]).predict(features).reshape(image.shape)
