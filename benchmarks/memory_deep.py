"""The peak memory of a new process that fits DeepDistance and gives the rows of 10,000 photos.

The photos are Caltech's, each saved at five JPEG qualities so that no row comes from the cache.
"""

import os
import subprocess
import sys
import tempfile

from PIL import Image

from tests import real_data

SCRIPT = """
import sys, sklearn_semvis as sv
data = sv.datasets.load_image_folder(sys.argv[1])
rows = sv.DeepDistance().fit(data.images, data.target).transform(data.images)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(len(rows), rows.nbytes, 1024 * int(peak.split()[1]))
"""


def run():
    with tempfile.TemporaryDirectory() as scratch:
        for photo in sorted(real_data.caltech().glob("*/*"))[:2000]:
            os.makedirs(folder := f"{scratch}/photos/{photo.parent.name}", exist_ok=True)
            for quality in range(75, 100, 5):
                Image.open(photo).save(f"{folder}/{photo.stem}-{quality}.jpg", quality=quality)
        command = [sys.executable, "-c", SCRIPT, f"{scratch}/photos"]
        output = subprocess.check_output(command, env=os.environ | {"SEMVIS_CACHE": scratch})
    n_photos, rows, peak = map(int, output.split())
    yield {
        "Photos": f"{n_photos:,}",
        "Rows": f"{rows / 1e6:.0f} MB",
        "Peak memory": f"{peak / 1e6:.0f} MB",
    }
