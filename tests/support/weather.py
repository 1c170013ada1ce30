"""A loopback weather server that keeps the contracts of Open-Meteo and MET Norway."""

import gzip
import json
import math
import threading
from datetime import UTC, datetime
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

HOUR_S, DAY_S = 3600, 86400


def temperature_c(time_s):
    return round(15 + 8 * math.sin(2 * math.pi * time_s / DAY_S), 1)


def irradiance_wm2(hour_end_s):
    return hour_end_s % DAY_S // HOUR_S * 10.0


def _epoch_s(day):
    return int(datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp())


class WeatherServer(ThreadingHTTPServer):
    """Set `now_s` (a number or a function), `key` to demand one, or `canned` to (status, headers, body).

    `requests` holds each request's (path, query, headers).
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.now_s = _epoch_s("2026-03-10") + 9 * HOUR_S + 600
        self.key = self.canned = None
        self.requests = []

    def answer(self, path, query, headers):
        now_s = int(self.now_s() if callable(self.now_s) else self.now_s)
        if path == "/weatherapi/locationforecast/2.0/compact":
            return self._met_norway(query, headers, now_s)
        if path in ("/v1/forecast", "/v1/archive"):
            return self._open_meteo(path, query, headers, now_s)
        return 404, {}, {"error": True, "reason": "Not Found"}

    def _open_meteo(self, path, query, headers, now_s):
        given = headers.get("X-Api-Key") or query.get("apikey")
        if self.key and given != self.key:
            return 400 if given else 401, {}, {"error": True, "reason": f"The key {given} is invalid"}
        today_s = now_s - now_s % DAY_S
        if path == "/v1/archive":
            first_s, stop_s = _epoch_s(query["start_date"]), _epoch_s(query["end_date"]) + DAY_S
            known_s, valid = today_s - 5 * DAY_S, first_s < stop_s <= today_s + DAY_S
        else:
            first_s = today_s - int(query.get("past_days", 0)) * DAY_S
            known_s = stop_s = today_s + int(query.get("forecast_days", 7)) * DAY_S
            valid = first_s >= today_s - 92 * DAY_S
        if not valid:
            return 400, {}, {"error": True, "reason": "The dates are out of the allowed range"}
        in_ms = query.get("wind_speed_unit") == "ms"
        variables = {
            "temperature_2m": ("°C", temperature_c),
            "relative_humidity_2m": ("%", lambda _: 60),
            "wind_speed_10m": ("m/s", lambda _: 5.0) if in_ms else ("km/h", lambda _: 18.0),
            "shortwave_radiation": ("W/m²", irradiance_wm2),
        }
        times_s, names = range(first_s, stop_s, HOUR_S), query["hourly"].split(",")
        timeformat = query.get("timeformat", "iso8601")
        times = [t if timeformat == "unixtime" else f"{datetime.fromtimestamp(t, UTC):%Y-%m-%dT%H:%M}" for t in times_s]
        columns = {name: [variables[name][1](t) if t < known_s else None for t in times_s] for name in names}
        units = {"time": timeformat} | {name: variables[name][0] for name in names}
        return 200, {}, {"utc_offset_seconds": 0, "hourly_units": units, "hourly": {"time": times, **columns}}

    def _met_norway(self, query, headers, now_s):
        anonymous = len(headers.get("User-Agent", "").split()) < 2
        if anonymous or any(len(query[name].partition(".")[2]) > 4 for name in ("lat", "lon")):
            return 403, {}, b"Forbidden"
        hour_s = now_s - now_s % HOUR_S
        stamps = {"Date": now_s, "Last-Modified": hour_s, "Expires": now_s + 2 * HOUR_S}
        stamps = {name: formatdate(time_s, usegmt=True) for name, time_s in stamps.items()}
        if headers.get("If-Modified-Since") == stamps["Last-Modified"]:
            return 304, stamps, b""
        steps = [
            {
                "time": f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%dT%H:%M:%SZ}",
                "data": {
                    "instant": {
                        "details": {"air_temperature": temperature_c(time_s), "relative_humidity": 60, "wind_speed": 5}
                    }
                },
            }
            for time_s in (hour_s + hour * HOUR_S for hour in (*range(55), *range(60, 220, 6)))
        ]
        units = {"air_temperature": "celsius", "relative_humidity": "%", "wind_speed": "m/s"}
        return 200, stamps, {"type": "Feature", "properties": {"meta": {"units": units}, "timeseries": steps}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        request = url.path, dict(parse_qsl(url.query)), self.headers
        self.server.requests.append(request)
        status, headers, body = self.server.canned or self.server.answer(*request)
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
            if "gzip" in self.headers.get("Accept-Encoding", ""):
                body, headers = gzip.compress(body, 1), {**headers, "Content-Encoding": "gzip"}
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def make_weather_server():
    servers = []

    def make(tls_context=None):
        servers.append(WeatherServer())
        if tls_context:
            servers[-1].socket = tls_context.wrap_socket(servers[-1].socket, server_side=True)
        threading.Thread(target=servers[-1].serve_forever, args=(0.02,), daemon=True).start()
        return servers[-1]

    yield make
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def weather_server(make_weather_server):
    return make_weather_server()
