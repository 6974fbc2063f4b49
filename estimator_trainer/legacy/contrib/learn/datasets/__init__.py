"""`learn.datasets`: readers of local files. Nothing is downloaded."""

from estimator_trainer.errors import UserError

from . import base, mnist

__all__ = ["base", "load_dataset", "mnist"]


def load_dataset(
    name: str, size: str = "small", test_with_fake_data: bool = False
) -> base.Datasets:
    """MNIST, from the folder `MNIST-data`."""
    if name != "mnist":
        raise UserError(f"The data set {name!r} is not included. Read your own copy of it.")
    return mnist.load_mnist()
