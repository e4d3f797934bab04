import "./mri.js";
