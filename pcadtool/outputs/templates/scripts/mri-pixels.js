// Paint each panel from its image's own voxels: the nearest slice, smoothed only within it.
import { one } from "./dom.js";
import { plus, toIndex } from "./mri-study.js";
import { pointAt, sliceOf, view } from "./mri-view.js";

const MAX_SIDE_PX = 720;

export function paint(panel) {
  const { canvas, image, through, down, across } = panel;
  const side = Math.min(Math.round(canvas.clientWidth * devicePixelRatio), MAX_SIDE_PX);
  const isSmooth = one("#smooth").checked;
  const wanted = String([side, isSmooth, sliceOf(panel), view.centre, view.fieldMm, panel.window, panel.phase]);
  if (!side || wanted === panel.painted) return;
  panel.painted = wanted;

  const indexOfPixel = (x, y) => toIndex(image.grid, pointAt(panel, [(x + 0.5) / side, (y + 0.5) / side]));
  const corner = indexOfPixel(0, 0);
  const [perX, perY] = [indexOfPixel(1, 0), indexOfPixel(0, 1)].map((index) => plus(index, corner, -1));
  const { shape } = image.grid;
  const strides = [shape[1] * shape[2], shape[2], 1];
  const [slices, rows, columns] = [shape[through], shape[down], shape[across]];
  const [sliceStride, rowStride, columnStride] = [strides[through], strides[down], strides[across]];
  const values = panel.values ?? image.values;
  const [black, gain] = [panel.window[0], 255 / (panel.window[1] - panel.window[0])];
  const picture = new ImageData(side, side);
  const rgba = picture.data;
  for (let y = 0, at = 0; y < side; y++) {
    const start = plus(corner, perY, y);
    for (let x = 0; x < side; x++, at += 4) {
      const slice = Math.round(start[through] + x * perX[through]);
      let row = start[down] + x * perX[down];
      let column = start[across] + x * perX[across];
      if (slice < 0 || slice >= slices || row < 0 || column < 0 || row >= rows - 1 || column >= columns - 1) continue;
      if (!isSmooth) {
        row = Math.round(row);
        column = Math.round(column);
      }
      const top = Math.min(row | 0, rows - 2);
      const left = Math.min(column | 0, columns - 2);
      const first = slice * sliceStride + top * rowStride + left * columnStride;
      const next = first + rowStride;
      const upper = values[first] + (column - left) * (values[first + columnStride] - values[first]);
      const lower = values[next] + (column - left) * (values[next + columnStride] - values[next]);
      rgba[at] = rgba[at + 1] = rgba[at + 2] = (upper + (row - top) * (lower - upper) - black) * gain;
      rgba[at + 3] = 255;
    }
  }
  canvas.width = canvas.height = side;
  canvas.getContext("2d").putImageData(picture, 0, 0);
}
