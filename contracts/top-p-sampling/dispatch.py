# SPDX-License-Identifier: Apache-2.0
IS_RANDOM = True
