"""Small generated copies of the public sets, laid out as they are after download."""

import io
import json

import numpy as np
import SimpleITK as sitk
import tifffile
from PIL import Image

from pcadtool.demo.slide import slide_file, tissue
from pcadtool.demo.study import images
from pcadtool.geometry import Grid, Volume
from tests.support.masks import random_phantom

MARKSHEET = "patient_id,study_id,mri_date,patient_age,psa,case_ISUP,case_csPCa,center"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Volume):
        sitk.WriteImage(content.to_image(), path, useCompression=True)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def small_study(number):
    """Return the volumes and masks of a phantom, cut close around the gland."""
    phantom = random_phantom(number)
    grid = Grid.around(phantom.t2w_grid.centre_mm, (20, 80, 80), phantom.t2w_grid.axes, phantom.t2w_grid.spacing_mm)
    volumes, parts = images(phantom), phantom.tissue(grid)
    masks = {"zones": Volume(parts.zones, grid), "lesions": Volume(parts.cancer.astype(np.uint8), grid)}
    return {"t2w": volumes["t2w"].resample(grid, nearest=True), "adc": volumes["adc"], "hbv": volumes["hbv"]} | masks


def write_picai(root):
    """Each of two folds has two cancers and a benign study. One cancer is outlined in Pooch25, on a coarser grid."""
    lines, names = [MARKSHEET], []
    for number in (0, 1, 2, 4, 6, 7):
        patient, cancer, study = 10000 + number, number % 2 == 0, small_study(number)
        names.append(name := f"{patient}_{1000000 + number}")
        for role in ("t2w", "adc", "hbv"):
            write(root / f"images/fold{number % 2}/{patient}/{name}_{role}.mha", study[role])
        mask, outlines = study["lesions"], root / "picai_labels/csPCa_lesion_delineations/human_expert"
        if number % 4 == 0:
            write(outlines / f"Pooch25/{name}.nii.gz", mask.resample(mask.grid.respaced([3, 2, 2])))
        else:
            write(outlines / f"resampled/{name}.nii.gz", mask.with_array(mask.array * 3))
        outcome = "3,YES" if cancer else "0,NO"
        lines.append(f"{name.replace('_', ',')},2020-01-01,66,7.5,{outcome},{'RUMC' if number % 4 < 2 else 'ZGT'}")
    write(root / "picai_labels/clinical_information/marksheet.csv", "\n".join(lines))
    write(root / "picai_labels/additional_resources/ProstateX-mapping.json", json.dumps({"ProstateX-0000": names[0]}))
    halves = names[:3], names[3:]
    write(root / "splits.json", json.dumps([{"train": halves[1 - k], "val": halves[k]} for k in range(2)]))


def write_prostate158(root):
    """One grid, the zones in the other order, and `empty.nii.gz` for a study without a lesion."""
    for number, (part, split) in enumerate((("train", "train"), ("train", "valid"), ("test", "test")), 20):
        study, home = small_study(number), root / f"prostate158/prostate158_{part}"
        zones = study["zones"].with_array(np.array([0, 2, 1], np.uint8)[study["zones"].array])
        files = {"t2": study["t2w"], "adc": study["adc"], "dwi": study["hbv"], "t2_anatomy_reader1": zones}
        files["empty" if number % 2 else "adc_tumor_reader1"] = study["lesions"]
        paths = [f"{part}/{number:03}/{name}.nii.gz" for name in files]
        for path, volume in zip(paths, files.values(), strict=True):
            write(home / path, volume.resample(zones.grid))
        header = "ID,t2,adc,dwi,t2_anatomy_reader1,adc_tumor_reader1,t2_tumor_reader1"
        write(home / f"{split}.csv", f"{header}\n{number},{','.join(paths)},\n")


def write_panda(root):
    """Each slide is of one kind of tissue. The value 2 is cancer at Karolinska, and benign at Radboud."""
    slides = {  # provider, grade, Gleason score, the value in its mask
        "k-benign": ("karolinska", 0, "0+0", 1),
        "k-twin": ("karolinska", 0, "0+0", None),
        "k-cancer": ("karolinska", 1, "3+3", 2),
        "r-benign": ("radboud", 0, "negative", 2),
        "r-cancer": ("radboud", 4, "4+4", 4),
        "r-unmarked": ("radboud", 2, "3+4", 2),
    }
    lines = ["image_id,data_provider,isup_grade,gleason_score"]
    for seed, (name, (provider, grade, score, value)) in enumerate(slides.items()):
        slide, mask = Image.new("RGB", (1280, 768), (244, 243, 245)), np.zeros((768, 1280, 3), np.uint8)
        slide.paste(tissue(np.random.default_rng(seed), (1080, 560), cancer=grade > 0), (100, 100))
        write(root / f"panda/train_images/{name}.tiff", slide_file(np.asarray(slide)))
        if value:
            mask[100:660, 100:1180, 0] = value
            tifffile.imwrite(buffer := io.BytesIO(), mask, tile=(256, 256), compression="zlib")
            write(root / f"panda/train_label_masks/{name}_mask.tiff", buffer.getvalue())
        lines.append(f"{name},{provider},{grade},{score}")
    write(root / "panda/train.csv", "\n".join(lines))
    write(root / "duplicates.csv", "image_id,group_id,index_in_group\nk-benign,0,0\nk-twin,0,1\n")
