"""Pictures as Secondary Capture, for archives and viewers that show neither SEG nor SR."""

import highdicom as hd
import numpy as np
from PIL import ImageDraw, ImageOps

from pcadtool.outputs.dicom import StackContext
from pcadtool.outputs.mri.diagram import section_diagram
from pcadtool.outputs.mri.pictures import key_images
from pcadtool.outputs.mri.plan_diagram import plan_diagram
from pcadtool.outputs.pictures import font
from pcadtool.results.result import MriResult


def secondary_captures(result: MriResult) -> dict[int, bytes]:
    """Return one series: the diagram, then the key images."""
    captions = [
        f"Lesion {x.number}: {x.place}, {x.volume_ml:.2f} ml, "
        + (f"PI-RADS {x.category}" if x.category else f"the model's probability {x.probability:.0%}")
        for x in result.lesions
    ] or ["The slice with the model's highest score"]
    pictures = [
        (result.conclusion[0].upper() + result.conclusion[1:], section_diagram(result)),
        *zip(captions, key_images(result), strict=True),
    ]
    if plan := result.findings.plan:
        pictures.append((plan.summary, plan_diagram(result)))
    context, encoded = StackContext.of(result), {}
    for number, (caption, picture) in enumerate(pictures, 1):
        framed = ImageOps.expand(picture, (0, 30, 0, 24), "black")
        draw = ImageDraw.Draw(framed)
        draw.text((6, 15), caption, "white", font(18), "lm")
        draw.text((6, framed.height - 12), result.provenance.notice, "white", font(14), "lm")
        arguments = context.arguments("captures", 7, "key images")
        arguments |= {"sop_instance_uid": context.provenance.uid("capture", number), "instance_number": number}
        image = hd.sc.SCImage.from_ref_dataset(
            context.images[0], np.asarray(framed), "RGB", 8, "PATIENT", patient_orientation=("L", "P"), **arguments
        )
        image.copy_patient_and_study_information(context.images[0])
        image.BodyPartExamined, image.BurnedInAnnotation = "PROSTATE", "NO"
        encoded[number] = context.encode(image)
    return encoded
