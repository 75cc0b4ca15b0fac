"""Calls the PTX simulator's driver API directly, for the tests of the simulator itself."""

import ctypes
import json
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p

import numpy as np

from cuda_tools import SIMULATOR
from ptx_forms import RECORDINGS

CASES = {case["entry"]: case for case in json.loads((RECORDINGS / "index.json").read_text())}


class DriverError(Exception):
    """`outcome` is as in driver.json; the message is the simulator's report, if it has one."""

    def __init__(self, outcome, report):
        super().__init__(f"{outcome}: {report}")
        self.outcome = outcome


def to_bf16(values):
    return (np.asarray(values, np.float32).view(np.uint32) >> 16).astype(np.uint16)


def from_bf16(bits):
    return (bits.astype(np.uint32) << 16).view(np.float32)


class Driver:
    """A fresh context, on the card that the environment names."""

    def __init__(self, start=True):
        self.library = ctypes.CDLL(str(SIMULATOR / "libcuda.so.1"))
        if start:
            self.call("cuInit", 0)
            self.call("cuDevicePrimaryCtxReset_v2", 0)
            self.call("cuCtxSetCurrent", self.get(c_void_p, "cuDevicePrimaryCtxRetain", 0))

    def call(self, name, *arguments, log=None):
        if code := getattr(self.library, name)(*arguments):
            texts = c_char_p(), c_char_p()
            self.library.cuGetErrorName(code, byref(texts[0]))
            self.library.cuGetErrorString(code, byref(texts[1]))
            raise DriverError(f"{name}: {texts[0].value.decode()} ({code})", (log or texts[1]).value.decode())

    def get(self, kind, name, *arguments, **options):
        """Makes a call whose first parameter receives a `kind`."""
        result = kind()
        self.call(name, byref(result), *arguments, **options)
        return result

    def allocate(self, size):
        return self.get(c_uint64, "cuMemAlloc_v2", c_size_t(size)).value

    def upload(self, data, address=None):
        data = np.ascontiguousarray(data)
        address = address or self.allocate(data.nbytes)
        self.call("cuMemcpyHtoD_v2", c_uint64(address), c_void_p(data.ctypes.data), c_size_t(data.nbytes))
        return address

    def download(self, address, shape, dtype=np.uint32):
        data = np.empty(shape, dtype)
        self.call("cuMemcpyDtoH_v2", c_void_p(data.ctypes.data), c_uint64(address), c_size_t(data.nbytes))
        return data

    def load(self, ptx, entry="probe"):
        log = ctypes.create_string_buffer(1000)
        options, values = (c_int * 2)(5, 6), (c_void_p * 2)(ctypes.addressof(log), len(log))
        module = self.get(c_void_p, "cuModuleLoadDataEx", ptx.encode(), 2, options, values, log=log)
        return self.get(c_void_p, "cuModuleGetFunction", module, entry.encode())

    def allow_shared(self, function, size):
        self.call("cuFuncSetAttribute", function, 8, size)

    def tensor_map(self, address, dims, strides_bytes, box, element_strides=None, swizzle_bytes=0, **options):
        """Axes are innermost first. The names are those of the recordings."""
        storage = np.zeros(192, np.uint8)
        encoded = storage[-storage.ctypes.data % 64 :][:128]
        steps = element_strides or [1] * len(dims)
        kinds = (c_uint64, c_uint64, c_uint32, c_uint32)
        lists = [(kind * len(xs))(*xs) for kind, xs in zip(kinds, (dims, strides_bytes, box, steps), strict=True)]
        element = {"FLOAT16": 6, "FLOAT32": 7, "BFLOAT16": 9}[options.get("data_type", "BFLOAT16")]
        modes = 0, [0, 32, 64, 128].index(swizzle_bytes), 0, int(options.get("oob_fill") == "nan")
        to = c_void_p(encoded.ctypes.data)
        self.call("cuTensorMapEncodeTiled", to, element, len(dims), c_void_p(address), *lists, *modes)
        return encoded

    def submit(self, function, arguments, grid=(1, 1, 1), block=(1, 1, 1), shared=0, stream=None):
        """Each argument is an address or a tensor map."""
        values = [np.array([x], np.uint64) if isinstance(x, int) else x for x in arguments]
        table = (c_void_p * len(values))(*(value.ctypes.data for value in values))
        self.call("cuLaunchKernel", function, *map(c_uint32, (*grid, *block, shared)), stream, table, None)

    def launch(self, *arguments, **options):
        self.submit(*arguments, **options)
        self.call("cuCtxSynchronize")


def replay(entry, ptx=None, **changed):
    """Runs a recorded case; returns its outputs, and all the recorded arrays."""
    driver, case = Driver(), CASES[entry]
    arrays = dict(np.load(RECORDINGS / f"cases/{entry}.npz")) | changed
    function = driver.load(ptx or recorded_ptx(entry), entry)
    driver.allow_shared(function, case["dynamic_shared_bytes"])
    addresses = {argument["name"]: driver.upload(arrays[argument["name"]]) for argument in case["arguments"]}
    arguments = [
        driver.tensor_map(address, **argument) if argument["kind"] == "tensor_map" else address
        for argument, address in zip(case["arguments"], addresses.values(), strict=True)
    ]
    driver.launch(function, arguments, case["grid"], case["block"], case["dynamic_shared_bytes"])
    return {x: driver.download(addresses[x], arrays[x].shape, arrays[x].dtype) for x in case["outputs"]}, arrays


def recorded_ptx(entry):
    return (RECORDINGS / f"cases/{entry}.ptx").read_text()


def module(body="", version="8.1", target="sm_90a", directive="", parameters=""):
    """A kernel `probe`. %t is the thread, %data its argument, %mine the thread's word there, and %slot that of `s`."""
    return f""".version {version}
        .target {target}
        .address_size 64
        .extern .shared .align 1024 .b8 s[];
        .visible .entry probe(.param .u64 data{parameters}) {directive} {{
        .reg .b32 %t, %slot, %r<20>; .reg .b64 %data, %mine, %rd<9>; .reg .b16 %h<9>; .reg .pred %p<9>;
        mov.u32 %t, %tid.x; ld.param.u64 %data, [data]; mad.wide.u32 %mine, %t, 4, %data;
        mov.u32 %slot, s; mad.lo.u32 %slot, %t, 4, %slot;
        {body}
        }}"""
