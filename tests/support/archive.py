"""Archives of the tests' own, on loopback. They speak C-STORE or STOW-RS, and misbehave to order."""

import collections
import http.server
import io
import json
import random
import socket
import threading
from typing import NamedTuple

import pydicom
from pydicom import uid
from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, evt
from pynetdicom.sop_class import Verification

from pcadtool.delivery.kinds import FORMS, form_uid

DROP, STALL = "drop", "stall"  # the connection is closed, or left open, without an answer
DUPLICATE, NO_ROOM, NOT_SUPPORTED = 0x0111, 0xA700, 0x0122
OLD_CLASSES = {uid.ComprehensiveSRStorage, uid.EnhancedSRStorage, uid.SecondaryCaptureImageStorage}


class Reply(NamedTuple):
    """An HTTP answer, given as it stands."""

    status: int
    body: bytes = b""
    headers: tuple = ()


def stow_body(dataset, code=0):
    item = {"00081155": {"vr": "UI", "Value": [dataset.SOPInstanceUID]}}
    if code:
        item["00081197"] = {"vr": "US", "Value": [code]}
    return json.dumps({"00081198" if code else "00081199": {"vr": "SQ", "Value": [item]}}).encode()


class Pacs:
    """An archive that takes the SOP classes in `classes` (default: all).

    `answer(dataset)` returns a DICOM status, DROP, STALL, or for HTTP a Reply. `offered` lists what came, and
    `stored` what was kept. While `down` is set, every connection is closed at once.
    """

    def __init__(self, protocol="dicom", *, classes=None, answer=None, tls=None, stall_s=60, pixels=True):
        self.protocol, self.classes, self.stall_s, self.pixels = protocol, classes, stall_s, pixels
        self.answer = answer or (lambda _dataset: 0)
        self.offered, self.stored, self.requests, self.down = [], [], [], False
        self.replies = {}  # to HTTP requests that bring no object, by method
        self._closing = threading.Event()
        self.server = self._serve_dicom(tls) if protocol == "dicom" else self._serve_http(tls)
        self.port = self.server.server_address[1]
        place = f"PACS@127.0.0.1:{self.port}" if protocol == "dicom" else f"127.0.0.1:{self.port}/dicom-web"
        self.target = f"{protocol}{'s' * bool(tls)}://{place}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closing.set()
        self.server.shutdown()
        self.server.server_close()

    @property
    def uids(self):
        return {dataset.SOPInstanceUID for dataset in self.stored}

    def has_report(self, folder):
        """Tell whether the folder's present report is stored, as it is or in another form."""
        report = pydicom.dcmread(folder / "report.dcm").SOPInstanceUID
        return bool(self.uids & {report, *(form_uid(report, form, 1) for form in FORMS)})

    def _receive(self, data):
        dataset = pydicom.dcmread(io.BytesIO(data), stop_before_pixels=not self.pixels)
        self.offered.append(dataset)
        taken = self.classes is None or dataset.SOPClassUID in self.classes
        answer = self.answer(dataset) if taken else NOT_SUPPORTED
        if answer == 0:
            self.stored.append(dataset)
        if answer == STALL:
            self._closing.wait(self.stall_s)
        return dataset, DROP if answer == STALL else answer

    def _serve_dicom(self, tls):
        def opened(event):
            event.assoc.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def requested(event):
            self.requests.append(event.assoc.requestor)
            if self.down:
                event.assoc.abort()

        def store(event):
            _, answer = self._receive(event.encoded_dataset())
            if answer == DROP:
                event.assoc.abort()
                return NO_ROOM
            return answer

        entity = AE("PACS")
        entity.maximum_pdu_size, entity.maximum_associations = 1 << 20, 100
        classes = self.classes
        if classes is None:  # pynetdicom copies every context for each association, so leave out the far-fetched
            wanted = ("SR ", "Segmentation", "Parametric", "Secondary", "Whole Slide", "Key Object", "RT Structure")
            wanted += ("MR Image", "Encapsulated PDF")
            every = (context.abstract_syntax for context in AllStoragePresentationContexts)
            classes = [sop_class for sop_class in every if any(word in sop_class.name for word in wanted)]
        syntaxes = [uid.ExplicitVRLittleEndian, *ALL_TRANSFER_SYNTAXES[:1], uid.JPEGBaseline8Bit]
        for sop_class in [*classes, Verification]:
            entity.add_supported_context(sop_class, syntaxes)
        handlers = [(evt.EVT_CONN_OPEN, opened), (evt.EVT_REQUESTED, requested), (evt.EVT_C_STORE, store)]
        server = entity.make_server(("127.0.0.1", 0), ssl_context=tls, evt_handlers=handlers)
        entity._servers.append(server)  # as `start_server` does, which takes half a second to stop
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return server

    def _serve_http(self, tls):
        pacs = self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def handle_request(self):
                pacs.requests.append((self.command, self.path, self.headers))
                body = self.rfile.read(int(self.headers["Content-Length"] or 0))
                reply = pacs.replies.get(self.command, Reply(204))
                if pacs.down or b"DICM" in body:
                    reply = DROP if pacs.down else self.store(body)
                if reply == DROP:
                    self.close_connection = True
                    return
                self.send_response(reply.status)
                for header in (*reply.headers, ("Content-Length", len(reply.body))):
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply.body)

            def store(self, body):
                part, end = body.split(b"\r\n--" + self.headers.get_param("boundary").encode())[-2:]
                if not end.startswith(b"--"):
                    return Reply(400)
                dataset, answer = pacs._receive(part.split(b"\r\n\r\n", 1)[1])
                if not isinstance(answer, int):
                    return answer
                kind = ("Content-Type", "application/dicom+json; charset=utf-8")
                return Reply(409 if answer else 200, stow_body(dataset, answer), (kind,))

            do_POST = do_GET = do_OPTIONS = handle_request

            def log_message(self, *_):
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.handle_error = lambda *_: None  # clients that give up, or are killed
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return server


class Flaky(Pacs):
    """An archive that meets a share `rate` of the objects with a fault, drawn from the seed.

    It drops the connection or stalls, before or after it has kept the object; is out of room; or refuses the kind,
    though never pictures, so that some form of the report can always arrive. What it holds already is a duplicate.
    Set PCADTOOL_SEND_TIMEOUT below `stall_s`.
    """

    def __init__(self, seed, protocol="dicom", *, rate=0.2, stall_s=1.0):
        self.rate, self.faults, self._random = rate, collections.Counter(), random.Random(seed)
        super().__init__(protocol, answer=self._answer, stall_s=stall_s, pixels=False)

    def _answer(self, dataset):
        answers = {"drop": DROP, "stall": STALL, "no room": NO_ROOM, "duplicate": DUPLICATE}
        if dataset.SOPClassUID != uid.SecondaryCaptureImageStorage:
            answers["kind"] = NOT_SUPPORTED
        if dataset.SOPInstanceUID in self.uids:
            fault = "duplicate"
        elif self._random.random() < self.rate:
            fault = self._random.choice(list(answers))
            if fault == "duplicate" or (fault in ("drop", "stall") and self._random.random() < 0.5):
                self.stored.append(dataset)
        else:
            return 0
        self.faults[fault] += 1
        return answers[fault]
