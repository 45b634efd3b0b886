<?xml version="1.0" encoding="UTF-8"?>

<!-- generated on 2027-01-07T18:12:24.673576+00:00 by Eclipse SUMO netconvert 1.28.0
<netconvertConfiguration xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="http://sumo.dlr.de/xsd/netconvertConfiguration.xsd">

    <input>
        <node-files value="n.nod.xml"/>
        <edge-files value="n.edg.xml"/>
        <connection-files value="n.con.xml"/>
    </input>

    <output>
        <output-file value="net.net.xml"/>
    </output>

    <junctions>
        <no-turnarounds value="true"/>
    </junctions>

    <report>
        <xml-validation value="never"/>
    </report>

</netconvertConfiguration>
-->

<net version="1.20" junctionCornerDetail="5" limitTurnSpeed="5.50" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="http://sumo.dlr.de/xsd/net_file.xsd">

    <location netOffset="300.00,300.00" convBoundary="0.00,0.00,600.00,600.00" origBoundary="-300.00,-300.00,300.00,300.00" projParameter="!"/>

    <edge id=":C_0" function="internal">
        <lane id=":C_0_0" index="0" speed="6.30" length="9.04" shape="298.40,307.54 298.04,305.05 296.97,303.35 295.17,302.45 292.67,302.34"/>
    </edge>
    <edge id=":C_1" function="internal">
        <lane id=":C_1_0" index="0" speed="13.89" length="17.94" shape="298.40,307.54 298.40,289.60"/>
    </edge>
    <edge id=":C_2" function="internal">
        <lane id=":C_2_0" index="0" speed="8.07" length="4.22" shape="298.40,307.54 298.95,303.54 299.04,303.38"/>
    </edge>
    <edge id=":C_12" function="internal">
        <lane id=":C_12_0" index="0" speed="8.07" length="10.24" shape="299.04,303.38 300.60,300.68 303.35,298.97 307.20,298.40"/>
    </edge>
    <edge id=":C_3" function="internal">
        <lane id=":C_3_0" index="0" speed="6.59" length="9.30" shape="307.20,301.60 304.75,301.97 303.00,303.08 301.95,304.94 301.60,307.54"/>
    </edge>
    <edge id=":C_4" function="internal">
        <lane id=":C_4_0" index="0" speed="13.89" length="14.56" shape="307.20,301.60 303.52,301.65 299.92,301.78 296.33,302.02 292.67,302.34"/>
    </edge>
    <edge id=":C_5" function="internal">
        <lane id=":C_5_0" index="0" speed="8.67" length="4.90" shape="307.20,301.60 303.35,300.85 302.60,300.23"/>
    </edge>
    <edge id=":C_13" function="internal">
        <lane id=":C_13_0" index="0" speed="8.67" length="11.96" shape="302.60,300.23 300.60,298.60 298.95,294.85 298.40,289.60"/>
    </edge>
    <edge id=":C_6" function="internal">
        <lane id=":C_6_0" index="0" speed="7.33" length="11.73" shape="301.60,289.60 301.95,293.45 303.00,296.20 304.75,297.85 307.20,298.40"/>
    </edge>
    <edge id=":C_7" function="internal">
        <lane id=":C_7_0" index="0" speed="13.89" length="17.94" shape="301.60,289.60 301.60,307.54"/>
    </edge>
    <edge id=":C_8" function="internal">
        <lane id=":C_8_0" index="0" speed="9.12" length="5.54" shape="301.60,289.60 301.04,294.84 300.93,295.09"/>
    </edge>
    <edge id=":C_14" function="internal">
        <lane id=":C_14_0" index="0" speed="9.12" length="11.76" shape="300.93,295.09 299.37,298.71 296.57,301.21 292.67,302.34"/>
    </edge>
    <edge id=":C_9" function="internal">
        <lane id=":C_9_0" index="0" speed="6.72" length="9.70" shape="291.98,295.20 294.79,294.85 296.79,293.80 298.00,292.05 298.40,289.60"/>
    </edge>
    <edge id=":C_10" function="internal">
        <lane id=":C_10_0" index="0" speed="13.89" length="15.63" shape="291.98,295.20 296.93,295.70 300.63,296.80 303.81,297.90 307.20,298.40"/>
    </edge>
    <edge id=":C_11" function="internal">
        <lane id=":C_11_0" index="0" speed="8.18" length="4.99" shape="292.29,298.40 296.36,298.97 297.11,299.41"/>
    </edge>
    <edge id=":C_15" function="internal">
        <lane id=":C_15_0" index="0" speed="8.18" length="9.89" shape="297.11,299.41 299.27,300.68 301.02,303.54 301.60,307.54"/>
    </edge>
    <edge id=":merge_0" function="internal">
        <lane id=":merge_0_0" index="0" speed="6.51" length="9.03" shape="181.60,292.80 181.95,295.25 183.00,297.00 184.75,298.05 187.20,298.40"/>
    </edge>
    <edge id=":merge_1" function="internal">
        <lane id=":merge_1_0" index="0" speed="13.89" length="11.20" shape="176.00,298.40 187.20,298.40"/>
    </edge>
    <edge id=":pocket_0" function="internal">
        <lane id=":pocket_0_0" index="0" speed="13.89" length="8.40" shape="256.00,298.40 258.46,297.90 260.00,296.80 261.54,295.70 264.00,295.20"/>
        <lane id=":pocket_0_1" index="1" speed="13.89" length="8.40" shape="256.00,298.40 264.00,298.40"/>
    </edge>

    <edge id="CE" from="C" to="E" priority="-1">
        <lane id="CE_0" index="0" speed="13.89" length="292.80" shape="307.20,298.40 600.00,298.40"/>
    </edge>
    <edge id="CN" from="C" to="N" priority="-1">
        <lane id="CN_0" index="0" speed="13.89" length="292.46" shape="301.60,307.54 301.60,600.00"/>
    </edge>
    <edge id="CS" from="C" to="S" priority="-1">
        <lane id="CS_0" index="0" speed="13.89" length="289.60" shape="298.40,289.60 298.40,0.00"/>
    </edge>
    <edge id="CW" from="C" to="W" priority="-1" shape="300.00,300.00 280.00,302.00 0.00,302.00">
        <lane id="CW_0" index="0" speed="13.89" length="292.73" shape="292.67,302.34 280.08,303.60 0.00,303.60"/>
    </edge>
    <edge id="EC" from="E" to="C" priority="-1">
        <lane id="EC_0" index="0" speed="13.89" length="292.80" shape="600.00,301.60 307.20,301.60"/>
    </edge>
    <edge id="NC" from="N" to="C" priority="-1">
        <lane id="NC_0" index="0" speed="13.89" length="292.46" shape="298.40,600.00 298.40,307.54"/>
    </edge>
    <edge id="SC" from="S" to="C" priority="-1">
        <lane id="SC_0" index="0" speed="13.89" length="289.60" shape="301.60,0.00 301.60,289.60"/>
    </edge>
    <edge id="WC" from="pocket" to="C" priority="-1">
        <lane id="WC_0" index="0" speed="13.89" length="28.13" shape="264.00,295.20 291.98,295.20"/>
        <lane id="WC_1" index="1" speed="13.89" length="28.13" shape="264.00,298.40 292.29,298.40"/>
    </edge>
    <edge id="far" from="W" to="merge" priority="2">
        <lane id="far_0" index="0" speed="13.89" length="176.00" shape="0.00,298.40 176.00,298.40"/>
    </edge>
    <edge id="lane" from="side" to="merge" priority="1">
        <lane id="lane_0" index="0" speed="13.89" length="92.80" shape="181.60,200.00 181.60,292.80"/>
    </edge>
    <edge id="mid" from="merge" to="pocket" priority="2">
        <lane id="mid_0" index="0" speed="13.89" length="68.80" shape="187.20,298.40 256.00,298.40"/>
    </edge>

    <tlLogic id="C" type="static" programID="0" offset="0">
        <phase duration="38" state="rrrGGgrrrGGg"/>
        <phase duration="3"  state="rrryygrrryyg"/>
        <phase duration="6"  state="rrrrrGrrrrrG"/>
        <phase duration="3"  state="rrrrryrrrrry"/>
        <phase duration="37" state="GGgrrrGGgrrr"/>
        <phase duration="3"  state="yyyrrryyyrrr"/>
    </tlLogic>

    <junction id="C" type="traffic_light" x="300.00" y="300.00" incLanes="NC_0 EC_0 SC_0 WC_0 WC_1" intLanes=":C_0_0 :C_1_0 :C_12_0 :C_3_0 :C_4_0 :C_13_0 :C_6_0 :C_7_0 :C_14_0 :C_9_0 :C_10_0 :C_15_0" shape="296.80,307.54 303.20,307.54 303.64,305.13 304.20,304.28 304.98,303.68 305.98,303.32 307.20,303.20 307.20,296.80 304.98,296.00 304.20,295.00 303.64,293.60 303.31,291.80 303.20,289.60 296.80,289.60 296.25,291.82 295.56,292.60 294.59,293.16 293.34,293.49 291.82,293.60 292.82,303.93 295.03,304.16 295.80,304.64 296.36,305.36 296.69,306.32">
        <request index="0"  response="000000010000" foes="000100010000" cont="0"/>
        <request index="1"  response="111000110000" foes="111100110000" cont="0"/>
        <request index="2"  response="110111110000" foes="110111110000" cont="1"/>
        <request index="3"  response="000000000000" foes="100010000000" cont="0"/>
        <request index="4"  response="000100000100" foes="100110000111" cont="0"/>
        <request index="5"  response="111100000100" foes="111110000110" cont="1"/>
        <request index="6"  response="010000000000" foes="010000000100" cont="0"/>
        <request index="7"  response="110000111000" foes="110000111100" cont="0"/>
        <request index="8"  response="110000110011" foes="110000110111" cont="1"/>
        <request index="9"  response="000000000000" foes="000000100010" cont="0"/>
        <request index="10" response="000100000100" foes="000111100110" cont="0"/>
        <request index="11" response="000100011100" foes="000110111110" cont="1"/>
    </junction>
    <junction id="E" type="dead_end" x="600.00" y="300.00" incLanes="CE_0" intLanes="" shape="600.00,300.00 600.00,296.80 600.00,300.00"/>
    <junction id="N" type="dead_end" x="300.00" y="600.00" incLanes="CN_0" intLanes="" shape="300.00,600.00 303.20,600.00 300.00,600.00"/>
    <junction id="S" type="dead_end" x="300.00" y="0.00" incLanes="CS_0" intLanes="" shape="300.00,0.00 296.80,0.00 300.00,0.00"/>
    <junction id="W" type="dead_end" x="0.00" y="300.00" incLanes="CW_0" intLanes="" shape="0.00,300.00 0.00,305.20 0.00,302.00"/>
    <junction id="merge" type="priority" x="180.00" y="300.00" incLanes="lane_0 far_0" intLanes=":merge_0_0 :merge_1_0" shape="187.20,300.00 187.20,296.80 184.98,296.36 184.20,295.80 183.64,295.02 183.31,294.02 183.20,292.80 180.00,292.80 179.56,295.02 179.00,295.80 178.22,296.36 177.22,296.69 176.00,296.80 176.00,300.00">
        <request index="0" response="10" foes="10" cont="0"/>
        <request index="1" response="00" foes="01" cont="0"/>
    </junction>
    <junction id="pocket" type="priority" x="260.00" y="300.00" incLanes="mid_0" intLanes=":pocket_0_0 :pocket_0_1" shape="264.00,300.00 264.00,293.60 260.97,294.43 259.03,295.97 257.79,296.56 256.00,296.80 256.00,300.00">
        <request index="0" response="00" foes="00" cont="0"/>
        <request index="1" response="00" foes="00" cont="0"/>
    </junction>
    <junction id="side" type="dead_end" x="180.00" y="200.00" incLanes="" intLanes="" shape="180.00,200.00 183.20,200.00"/>

    <junction id=":C_12_0" type="internal" x="299.04" y="303.38" incLanes=":C_2_0 SC_0" intLanes=":C_4_0 :C_5_0 :C_6_0 :C_7_0 :C_10_0 :C_11_0"/>
    <junction id=":C_13_0" type="internal" x="302.60" y="300.23" incLanes=":C_5_0 WC_0" intLanes=":C_1_0 :C_2_0 :C_7_0 :C_8_0 :C_9_0 :C_10_0"/>
    <junction id=":C_14_0" type="internal" x="300.93" y="295.09" incLanes=":C_8_0 NC_0" intLanes=":C_0_0 :C_1_0 :C_4_0 :C_5_0 :C_10_0 :C_11_0"/>
    <junction id=":C_15_0" type="internal" x="297.11" y="299.41" incLanes=":C_11_0 EC_0" intLanes=":C_1_0 :C_2_0 :C_3_0 :C_4_0 :C_7_0 :C_8_0"/>

    <connection from="EC" to="CN" fromLane="0" toLane="0" via=":C_3_0" tl="C" linkIndex="3" dir="r" state="O"/>
    <connection from="EC" to="CW" fromLane="0" toLane="0" via=":C_4_0" tl="C" linkIndex="4" dir="s" state="O"/>
    <connection from="EC" to="CS" fromLane="0" toLane="0" via=":C_5_0" tl="C" linkIndex="5" dir="l" state="o"/>
    <connection from="NC" to="CW" fromLane="0" toLane="0" via=":C_0_0" tl="C" linkIndex="0" dir="r" state="o"/>
    <connection from="NC" to="CS" fromLane="0" toLane="0" via=":C_1_0" tl="C" linkIndex="1" dir="s" state="o"/>
    <connection from="NC" to="CE" fromLane="0" toLane="0" via=":C_2_0" tl="C" linkIndex="2" dir="l" state="o"/>
    <connection from="SC" to="CE" fromLane="0" toLane="0" via=":C_6_0" tl="C" linkIndex="6" dir="r" state="o"/>
    <connection from="SC" to="CN" fromLane="0" toLane="0" via=":C_7_0" tl="C" linkIndex="7" dir="s" state="o"/>
    <connection from="SC" to="CW" fromLane="0" toLane="0" via=":C_8_0" tl="C" linkIndex="8" dir="l" state="o"/>
    <connection from="WC" to="CS" fromLane="0" toLane="0" via=":C_9_0" tl="C" linkIndex="9" dir="r" state="O"/>
    <connection from="WC" to="CE" fromLane="0" toLane="0" via=":C_10_0" tl="C" linkIndex="10" dir="s" state="O"/>
    <connection from="WC" to="CN" fromLane="1" toLane="0" via=":C_11_0" tl="C" linkIndex="11" dir="l" state="o"/>
    <connection from="far" to="mid" fromLane="0" toLane="0" via=":merge_1_0" dir="s" state="M"/>
    <connection from="lane" to="mid" fromLane="0" toLane="0" via=":merge_0_0" dir="r" state="m"/>
    <connection from="mid" to="WC" fromLane="0" toLane="0" via=":pocket_0_0" dir="s" state="M"/>
    <connection from="mid" to="WC" fromLane="0" toLane="1" via=":pocket_0_1" dir="s" state="M"/>

    <connection from=":C_0" to="CW" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":C_1" to="CS" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":C_2" to="CE" fromLane="0" toLane="0" via=":C_12_0" dir="l" state="m"/>
    <connection from=":C_12" to="CE" fromLane="0" toLane="0" dir="l" state="M"/>
    <connection from=":C_3" to="CN" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":C_4" to="CW" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":C_5" to="CS" fromLane="0" toLane="0" via=":C_13_0" dir="l" state="m"/>
    <connection from=":C_13" to="CS" fromLane="0" toLane="0" dir="l" state="M"/>
    <connection from=":C_6" to="CE" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":C_7" to="CN" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":C_8" to="CW" fromLane="0" toLane="0" via=":C_14_0" dir="l" state="m"/>
    <connection from=":C_14" to="CW" fromLane="0" toLane="0" dir="l" state="M"/>
    <connection from=":C_9" to="CS" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":C_10" to="CE" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":C_11" to="CN" fromLane="0" toLane="0" via=":C_15_0" dir="l" state="m"/>
    <connection from=":C_15" to="CN" fromLane="0" toLane="0" dir="l" state="M"/>
    <connection from=":merge_0" to="mid" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":merge_1" to="mid" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":pocket_0" to="WC" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":pocket_0" to="WC" fromLane="1" toLane="1" dir="s" state="M"/>

</net>
