// A patient's page.
import "./copying.js";
