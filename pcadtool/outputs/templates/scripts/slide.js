// A slide's page: the viewer, the forms of the cores, and signing.
import "./copying.js";
import "./slide-regions.js";
import "./slide-cores.js";
import "./slide-gestures.js";
