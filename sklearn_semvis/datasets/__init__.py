"""Labelled images: your own folders and tables, the standard data sets, and an embedded sample."""

from ._bunch import clip_boxes, drop_unreadable
from ._cifar import load_cifar100
from ._fashion import load_fashion_sample
from ._fetch import fetch_caltech101, fetch_cifar100, fetch_tiny_imagenet
from ._folder import load_image_folder
from ._imagenet import load_imagenet
from ._layouts import load_dataset, load_splits
from ._table import is_table, load_image_table
from ._tiny_imagenet import load_tiny_imagenet
from ._walk import is_image_file, list_images, walk_files

__all__ = [
    "clip_boxes",
    "drop_unreadable",
    "fetch_caltech101",
    "fetch_cifar100",
    "fetch_tiny_imagenet",
    "is_image_file",
    "is_table",
    "list_images",
    "load_cifar100",
    "load_dataset",
    "load_fashion_sample",
    "load_image_folder",
    "load_image_table",
    "load_imagenet",
    "load_splits",
    "load_tiny_imagenet",
    "walk_files",
]
