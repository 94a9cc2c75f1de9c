"""The twins of torchvision's transforms, as they act on Pillow images."""

from typing import Any

from .step import V1, V2, NoTwin, Twin, class_of, filter_name, flatten, levels, twin

# Each transform's op, and the attributes that are that op's arguments.
TWINS = {
    "AutoAugment": ("auto_augment", "policy interpolation fill"),
    "CenterCrop": ("center_crop", "size"),
    "ColorJitter": ("color_jitter", "brightness contrast saturation hue"),
    "GaussianBlur": ("gaussian_blur", "kernel_size sigma"),
    "Grayscale": ("grayscale", "num_output_channels"),
    "Pad": ("pad", "padding fill padding_mode"),
    "RandAugment": ("rand_augment", "num_ops magnitude num_magnitude_bins interpolation fill"),
    "RandomAdjustSharpness": ("random_adjust_sharpness", "sharpness_factor p"),
    "RandomAffine": ("random_affine", "degrees translate scale shear interpolation fill center"),
    "RandomAutocontrast": ("random_autocontrast", "p"),
    "RandomCrop": ("random_crop", "size padding pad_if_needed fill padding_mode"),
    "RandomEqualize": ("random_equalize", "p"),
    "RandomErasing": ("random_erasing", "p scale ratio value"),
    "RandomGrayscale": ("random_grayscale", "p"),
    "RandomHorizontalFlip": ("random_horizontal_flip", "p"),
    "RandomInvert": ("random_invert", "p"),
    "RandomPerspective": ("random_perspective", "distortion_scale p interpolation fill"),
    "RandomPhotometricDistort": (
        "random_photometric_distort",
        "brightness contrast saturation hue p",
    ),
    "RandomPosterize": ("random_posterize", "bits p"),
    "RandomResize": ("random_resize", "min_size max_size interpolation"),
    "RandomResizedCrop": ("random_resized_crop", "size scale ratio interpolation"),
    "RandomRotation": ("random_rotation", "degrees interpolation expand center fill"),
    "RandomShortestSize": ("random_shortest_size", "min_size max_size interpolation"),
    "RandomSolarize": ("random_solarize", "threshold p"),
    "RandomVerticalFlip": ("random_vertical_flip", "p"),
    "RandomZoomOut": ("random_zoom_out", "fill side_range p"),
    "Resize": ("resize", "size interpolation max_size"),
    "ScaleJitter": ("scale_jitter", "target_size scale_range interpolation"),
    "TrivialAugmentWide": ("trivial_augment_wide", "num_magnitude_bins interpolation fill"),
}


def twin_of(step: Any, channels: int | None) -> Twin:
    """The op that equals ``step`` on an image of so many ``channels``."""
    library, name = class_of(step)
    if name == "RandomApply":
        return _by_chance(step, channels)
    if library not in (V1, V2) or name not in TWINS:
        raise NoTwin("has no native twin")
    op, names = TWINS[name]
    arguments = {each: getattr(step, each) for each in names.split()}
    if "interpolation" in arguments:
        arguments["interpolation"] = filter_name(step.interpolation)
    if "fill" in arguments:
        arguments["fill"] = levels(getattr(step, "_fill", step.fill))
    if op == "random_erasing" and step.value is None:
        arguments["value"] = "random"
    for each in arguments.keys() & {"size", "padding", "value"}:
        if isinstance(arguments[each], (list, tuple)) and len(arguments[each]) == 1:
            arguments[each] = arguments[each][0]
    if op == "random_crop" and step.padding:
        if library != V1:
            left, right, top, bottom = step.padding
            arguments["padding"] = left, top, right, bottom
        elif step.pad_if_needed and step.padding_mode in ("reflect", "symmetric"):
            raise NoTwin("mirrors its own padding, which no op does")
    if "augment" in op and library == V1:
        arguments["v1"] = True
    if op == "auto_augment":
        policies = step.policies if library == V1 else step._policies
        if policies != step._get_policies(step.policy):
            raise NoTwin("has a policy of its own")
    return twin(op, **arguments)


def _by_chance(step: Any, channels: int | None) -> Twin:
    """The twin of a ``RandomApply`` of one transform, if that has a chance of its own."""
    members = [each for member in step.transforms for each in flatten(member)]
    if len(members) == 1:
        op, arguments = twin_of(members[0], channels)
        if op == "grayscale" and arguments["num_output_channels"] == channels:
            return twin("random_grayscale", p=step.p)
        has_chance = "p" in arguments and op != "random_photometric_distort"
        if has_chance or op in ("color_jitter", "gaussian_blur"):
            return twin(op, **{**arguments, "p": step.p * arguments.get("p", 1)})
    raise NoTwin("has a twin only around one transform that can take a chance")
