"""Pictures as Secondary Capture, for archives and viewers that show neither SEG nor SR."""

from collections.abc import Sequence

import highdicom as hd
import numpy as np
from PIL import Image, ImageDraw, ImageOps

from pcadtool.outputs.dicom import StackContext
from pcadtool.outputs.pictures import font
from pcadtool.outputs.provenance import RESEARCH_NOTICE


def secondary_captures(pictures: Sequence[tuple[str, Image.Image]], context: StackContext) -> list[bytes]:
    """Return one series, an image per captioned picture."""
    encoded = []
    for number, (caption, picture) in enumerate(pictures, 1):
        framed = ImageOps.expand(picture, (0, 30, 0, 24), "black")
        draw = ImageDraw.Draw(framed)
        draw.text((6, 15), caption, "white", font(18), "lm")
        draw.text((6, framed.height - 12), RESEARCH_NOTICE, "white", font(14), "lm")
        arguments = context.arguments("captures", 7, "key images")
        arguments |= {"sop_instance_uid": context.provenance.uid("capture", number), "instance_number": number}
        image = hd.sc.SCImage.from_ref_dataset(
            context.images[0], np.asarray(framed), "RGB", 8, "PATIENT", patient_orientation=("L", "P"), **arguments
        )
        image.copy_patient_and_study_information(context.images[0])
        image.BodyPartExamined, image.BurnedInAnnotation = "PROSTATE", "NO"
        encoded.append(context.encode(image))
    return encoded
