"""The scores that the 2D-TAN and ROLE papers publish for the models that momentloc has."""

from dataclasses import dataclass

TAN = "Zhang et al. 2020"
TAN_README = "Zhang et al., corrected"
ROLE = "Liu et al. 2018"


@dataclass(frozen=True)
class Published:
    """One table of a paper."""

    source: str
    dataset: str
    queries: int  # How many the scored test split has.
    backbones: tuple[str, ...]  # The names that our recipes give to the same features.
    thresholds: tuple[float, ...]
    rows: dict[str, tuple[float | None, ...]]  # For each model, R@1 at each threshold and then R@5.

    def metrics(self, name: str) -> dict[str, float]:
        """Return one model's scores, under our names for the metrics."""
        names = [f"R{rank}@{threshold:g}" for rank in (1, 5) for threshold in self.thresholds]
        return {metric: value for metric, value in zip(names, self.rows[name], strict=True) if value is not None}


TABLES = (
    Published(TAN, "charades", 3720, ("vgg_rgb_features.hdf5",), (0.5, 0.7), {
        "MCN": (17.46, 8.01, 48.22, 26.73),
        "CTRL": (23.63, 8.89, 58.92, 29.52),
        "ROLE": (21.74, 7.82, 70.37, 30.06),
        "2D-TAN Pool": (39.70, 23.31, 80.32, 51.26),
        "2D-TAN Conv": (39.81, 23.25, 79.33, 52.15),
    }),
    Published(TAN_README, "charades", 3720, ("vgg_rgb_features.hdf5",), (0.5, 0.7), {
        "2D-TAN Pool": (40.94, 22.85, 83.84, 50.35),
        "2D-TAN Conv": (42.80, 23.25, 80.54, 54.14),
    }),
    Published(TAN, "activitynet", 17031, ("sub_activitynet_v1-3.c3d.hdf5",), (0.3, 0.5, 0.7), {
        "MCN": (39.35, 21.36, 6.43, 68.12, 53.23, 29.70),
        "CTRL": (47.43, 29.01, 10.34, 75.32, 59.17, 37.54),
        "2D-TAN Pool": (59.45, 44.51, 26.54, 85.53, 77.13, 61.96),
        "2D-TAN Conv": (58.75, 44.05, 27.38, 85.65, 76.65, 62.26),
    }),
    Published(TAN, "tacos", 4001, ("tall_c3d_features.hdf5",), (0.1, 0.3, 0.5), {
        "MCN": (14.42, None, 5.58, 37.35, None, 10.33),
        "CTRL": (24.32, 18.32, 13.30, 48.73, 36.69, 25.42),
        "ROLE": (20.37, 15.38, 9.94, 45.45, 31.17, 20.13),
        "2D-TAN Pool": (47.59, 37.29, 25.32, 70.31, 57.81, 45.04),
        "2D-TAN Conv": (46.44, 35.22, 25.19, 74.43, 56.94, 44.21),
    }),
    Published(ROLE, "charades", 3720, ("c3d",), (0.1, 0.3, 0.5), {
        "MCN": (31.26, 13.57, 4.05, 77.60, 50.53, 19.67),
        "CTRL": (35.05, 21.45, 9.30, 80.43, 65.59, 33.41),
        "ROLE": (37.39, 25.26, 12.12, 82.82, 70.13, 40.59),
    }),
    Published(ROLE, "didemo", 4021, ("vgg16", "average_fc7.h5"), (0.5, 0.7, 0.9), {
        "MCN": (23.32, 15.35, 15.31, 41.03, 20.37, 19.77),
        "CTRL": (26.45, 15.45, 15.38, 68.11, 29.00, 26.12),
        "ROLE": (29.40, 15.68, 15.55, 70.72, 33.08, 29.73),
    }),
)  # fmt: skip
